"""`retinue chat`: an interactive terminal."""
