"""Learns from the kernel which paths a sandboxed command changes, before they change."""
