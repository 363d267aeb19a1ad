"""What the frontends share. Nothing here imports a frontend."""
