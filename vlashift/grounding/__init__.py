"""What an instruction means in a scene, and other ways to say it."""
