"""Stand-ins for what a Mac has: Objective-C, Foundation, Metal and Core ML."""
