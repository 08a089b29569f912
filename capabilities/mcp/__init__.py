"""The Model Context Protocol, as a transport over the kernel: one dispatcher, on HTTP and stdio."""
