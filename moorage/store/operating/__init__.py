"""What the commands of someone on call read and change."""
