"""Stays connected to the card, as a browser or a mail program does, so that pcscd never cuts its power.

Usage: hold.py READER FILE. It makes FILE once it has connected.
"""
import ctypes
import pathlib
import signal
import sys

SYSTEM_SCOPE, SHARED, ANY_PROTOCOL = (ctypes.c_ulong(value) for value in (2, 2, 3))

pcsc = ctypes.CDLL("libpcsclite.so.1")
context, card, protocol = ctypes.c_long(), ctypes.c_long(), ctypes.c_ulong()
if pcsc.SCardEstablishContext(SYSTEM_SCOPE, None, None, ctypes.byref(context)):
    sys.exit("pcscd does not answer")
if pcsc.SCardConnect(context, sys.argv[1].encode(), SHARED, ANY_PROTOCOL, ctypes.byref(card), ctypes.byref(protocol)):
    sys.exit("the reader has no card")
pathlib.Path(sys.argv[2]).touch()
signal.pause()
