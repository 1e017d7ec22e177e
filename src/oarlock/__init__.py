"""Oarlock runs programs written for PaddlePaddle, unmodified."""
