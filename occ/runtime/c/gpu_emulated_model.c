// A model whose kernels run on the emulator. Its device's memory is the host's own.
#include "gpu_emulator.c"

void *occ_device_weight(occ_context *self, int64_t offset) {
    return (char *)self->weights + offset;
}

void occ_device_copy(occ_context *self, void *to, const void *from, int64_t bytes) {
    occ_gpu_copy(to, from, bytes);
}

void *occ_device_status(occ_context *self) { return current_run()->status; }
void *occ_host_view(occ_context *self, void *data, int64_t bytes, int64_t access) {
    report_failed_check(self);
    return data;
}

void occ_leave_host(occ_context *self) {}
void occ_write_input(occ_context *self, int64_t index) {}
void occ_device_site(occ_context *self, int64_t site, int64_t operations, int64_t bytes) {}
