cdef void diagonalize_system(double[:, ::1] system, Py_ssize_t count)
