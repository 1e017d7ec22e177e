"""A simulator of the contract of Kunlunxin's XPU: a kernel for each row of a table."""
