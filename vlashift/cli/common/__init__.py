"""What the commands share: how options become flags, where output goes, and how faults are told."""
