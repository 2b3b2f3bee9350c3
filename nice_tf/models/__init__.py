"""What the models of images and of tables have in common."""
