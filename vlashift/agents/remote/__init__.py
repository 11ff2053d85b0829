"""Clients for policies behind a websocket, in the openpi and vla-eval protocols."""
