"""Oarlock runs programs written for PaddlePaddle, unmodified.

The public interface is what this module exports, `oarlock.paddle`, and the `oarlock` command.
"""
