"""From the LLVM dialect to libraries, objects, headers and code in memory."""
