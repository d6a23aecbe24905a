"""What the torch and Paddle bridges share. Nothing here imports a framework."""
