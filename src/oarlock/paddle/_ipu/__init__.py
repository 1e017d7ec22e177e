"""`IpuStrategy`, and the programs that are compiled with one. They run on any device."""
