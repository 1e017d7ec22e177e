"""This is not PaddlePaddle. Importing it gives `oarlock.paddle` in its place."""

from oarlock._import_hook import take_over

take_over(globals())
