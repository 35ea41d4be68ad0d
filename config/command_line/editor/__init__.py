"""`retinue acp`: Retinue as an agent in editors that speak the Agent Client Protocol."""
