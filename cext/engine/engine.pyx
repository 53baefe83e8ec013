"""The binding: checks arrays, turns them into pointers, drops the GIL, and runs kernels on the pool."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from jobs cimport *
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset
from networks cimport *
from staging cimport *
from streams cimport Pcg64, Stream
from table cimport *

import os
import threading

import numpy as np
from gymnasium import error

cnp.import_array()

include "binding/pointers.pxi"
include "binding/arrays.pxi"
include "binding/outputs.pxi"
include "binding/layout.pxi"
include "binding/running.pxi"
include "binding/envs.pxi"
include "binding/stepper.pxi"
include "binding/networks.pxi"
include "binding/wrapping.pxi"
include "binding/rollouts.pxi"
include "binding/learner.pxi"
