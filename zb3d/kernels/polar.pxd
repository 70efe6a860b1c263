cdef void fill_rays(const float[:, ::1] image, double complex center, const double complex[::1] directions, const double[::1] radii, float[:, :] samples)
cdef double interpolate_profile(double radius, const double[::1] radii, const double[::1] profile)
cdef void fill_unit_ellipse(double complex elongation, const double complex[::1] directions, double complex[::1] offsets)
