"""Policies behind a websocket: clients for the openpi and vla-eval protocols, and a server for the first."""
