from driver.table cimport Field, Task


cdef class TaskTable:
    cdef Task task
    cdef readonly object fields


cdef Field size_of(field) except *
