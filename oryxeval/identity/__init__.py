"""What an arm or a scorer depends on."""
