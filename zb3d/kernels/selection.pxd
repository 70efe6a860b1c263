cdef double select_rank(double[::1] values, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t index) noexcept nogil
cdef double select_quantile(double[::1] values, Py_ssize_t count, double probability) noexcept nogil
cdef Py_ssize_t compute_rank(Py_ssize_t count, double probability) noexcept nogil
cdef void sort_columns(float[:, ::1] values)
cdef float get_column_quantile(float[:, ::1] values, Py_ssize_t column, double probability) noexcept nogil
cdef Py_ssize_t count_column_values(float[:, ::1] values, Py_ssize_t column) noexcept nogil
