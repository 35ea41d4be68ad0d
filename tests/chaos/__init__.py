"""Runs several Retinue processes under faults, or for long, and checks what must hold."""
