/* The strict backend's memory. A device address is a host address with a high bit set, which no process can
 * map. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "strict.h"

#define TAG ((uintptr_t)1 << 54)
enum { ALIGNMENT = 256 };

typedef struct allocation {
    uintptr_t address;
    int64_t bytes;
    int ordinal;
    struct allocation *next;
} allocation;

static allocation *allocations;

static void *host_side(uintptr_t address) {
    return (void *)(address & ~TAG);
}

/* Under the lock. The end of an allocation counts as inside it, unless another begins there. */
static allocation **find(const void *pointer) {
    const uintptr_t address = (uintptr_t)pointer;
    allocation **link = &allocations, **ending = NULL;
    for (; *link; link = &(*link)->next) {
        const uintptr_t offset = address - (*link)->address;
        if (offset < (uintptr_t)(*link)->bytes)
            return link;
        if (offset == (uintptr_t)(*link)->bytes)
            ending = link;
    }
    return ending ? ending : link;
}

static int64_t room_at(const allocation *block, const void *pointer) {
    return block ? block->bytes - (int64_t)((uintptr_t)pointer - block->address) : -1;
}

cs_status strict_free_bytes(int64_t *bytes, cs_error *err) {
    CS_CHECK(strict_call("free_bytes", err));
    strict_lock();
    *bytes = strict.capacity - strict.bytes;
    strict_unlock();
    return CS_OK;
}

cs_status strict_allocate(cs_memory_kind kind, int64_t bytes, void **out, cs_error *err) {
    const bool on_device = kind == CS_DEVICE_MEMORY;
    const bool refused = strict_call("allocate", err) != CS_OK;
    void *memory = NULL;
    strict_lock();
    const int64_t available = strict.capacity - strict.bytes;
    if (!refused && (!on_device || bytes <= available) &&
        posix_memalign(&memory, ALIGNMENT, (size_t)bytes) == 0) {
        allocation *block = malloc(sizeof *block);
        memset(memory, 0xFF, (size_t)bytes);
        *block =
            (allocation){(uintptr_t)memory | (on_device ? TAG : 0), bytes, strict_ordinal(), allocations};
        allocations = block;
        *out = (void *)block->address;
        strict.blocks++;
        strict.bytes += on_device ? bytes : 0;
        strict.peak_bytes = cs_max(strict.peak_bytes, strict.bytes);
    }
    strict_unlock();
    if (memory)
        return CS_OK;
    return CS_FAIL(err, CS_NO_DEVICE_MEMORY, "out of GPU memory: %" PRId64 " bytes needed, %" PRId64 " free",
                   bytes, available);
}

static void discard(allocation **link) {
    allocation *block = *link;
    *link = block->next;
    strict.blocks--;
    strict.bytes -= block->address & TAG ? block->bytes : 0;
    free(host_side(block->address));
    free(block);
}

void strict_release(cs_memory_kind kind, void *pointer) {
    strict_lock();
    allocation **link = find(pointer);
    const uintptr_t address = (uintptr_t)pointer;
    if (*link && (*link)->address == address && !(address & TAG) == (kind == CS_PINNED_MEMORY) &&
        (*link)->ordinal == strict_ordinal())
        discard(link);
    else
        strict_breach("%p was released, but is not an allocation of that kind on this device", pointer);
    strict_unlock();
}

void strict_reset_memory(void) {
    while (allocations)
        discard(&allocations);
}

cs_status strict_locate(const void *address, cs_location *where, cs_error *err) {
    CS_CHECK(strict_call("locate", err));
    strict_lock();
    const allocation *block = (uintptr_t)address & TAG ? *find(address) : NULL;
    *where = (cs_location){block && block->ordinal == strict_ordinal(), block ? block->ordinal : -1,
                           room_at(block, address)};
    strict_unlock();
    return CS_OK;
}

void strict_check_pinned(const void *address, int64_t bytes) {
    if ((uintptr_t)address & TAG || room_at(*find(address), address) < bytes)
        strict_breach("%" PRId64 " bytes at %p are not pinned memory", bytes, address);
}

void *strict_reach(const void *address, int64_t bytes) {
    if (!address)
        return NULL;
    strict_lock();
    const allocation *block = (uintptr_t)address & TAG ? *find(address) : NULL;
    if (room_at(block, address) < bytes || (block && block->ordinal != strict_ordinal()))
        strict_breach("%" PRId64 " bytes at %p are not memory of this device", bytes, address);
    strict_unlock();
    return host_side((uintptr_t)address);
}

cs_view strict_reach_span(cs_view view, int64_t size, int64_t least, int64_t most) {
    const int64_t extents[] = {(view.count - 1) * view.item_stride, (view.rows - 1) * view.row_stride,
                               (view.cols - 1) * view.col_stride};
    if (cs_view_elements(&view) == 0)
        return view;
    if (((uintptr_t)view.data | (uintptr_t)(view.item_stride | view.row_stride | view.col_stride)) %
        (uintptr_t)size)
        strict_breach("the view at %p is not aligned", (void *)view.data);
    for (int axis = 0; axis < 3; axis++)
        *(extents[axis] < 0 ? &least : &most) += extents[axis];
    strict_reach(view.data + least, most - least + size);
    view.data = host_side((uintptr_t)view.data);
    return view;
}

cs_view strict_reach_view(cs_view view) {
    return strict_reach_span(view, cs_dtype_size(view.dtype), 0, 0);
}
