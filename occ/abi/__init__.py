"""What compiled code and its callers agree on: signatures, element types and file layouts."""
