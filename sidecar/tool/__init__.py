"""What the model is told and may ask, and the checking of its citations. No I/O."""
