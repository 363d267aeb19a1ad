"""What the emitters of every device share."""
