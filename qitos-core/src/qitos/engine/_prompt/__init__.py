"""What is sent to the model, and how its reply is read."""
