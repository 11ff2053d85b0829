"""What the commands share: how options become flags, and where output goes."""
