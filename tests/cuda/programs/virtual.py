"""A client of virtual memory, whose buffer grows, moves and shrinks."""

from ctypes import byref, c_int, c_uint32, c_uint64

from driver import call, get, pointers, start, status

kernel = get("cuModuleGetFunction", start(), b"count")
properties, writable = (c_uint32 * 8)(1, 0, 1, 0), (c_uint32 * 3)(1, 0, 3)
page = get("cuMemGetAllocationGranularity", properties, 0)


def store(address, value):
    """Two threads write a word each."""
    arguments = c_int(value), c_uint64(address)
    call("cuLaunchKernel", kernel, 1, 1, 1, 2, 1, 1, 0, 0, pointers(*arguments), 0)
    return status("cuCtxSynchronize")


def load(address):
    return status("cuMemcpyDtoH_v2", byref(value := c_int()), address, 4) or value.value


def map_at(address, memory):
    call("cuMemMap", address, page, 0, memory, 0)
    assert load(address) == 1
    call("cuMemSetAccess", address, page, writable, 1)


first, second = (get("cuMemCreate", page, properties, 0) for _ in range(2))
assert status("cuMemCreate", byref(c_uint64()), page + 1, properties, 0) == 1
base = get("cuMemAddressReserve", 4 * page, 0, 0, 0)
map_at(base + page, first)
assert store(base + page, 11) == 0
map_at(base + 2 * page, second)
assert store(base + 2 * page - 4, 22) == 0
assert (load(base + page), load(base + 2 * page), load(base), load(base + 3 * page)) == (11, 22, 1, 1)
assert get("cuMemGetAccess", writable, base + page) == 3
assert get("cuMemRetainAllocationHandle", base + page + 8) == first
assert status("cuMemMap", base + page, page, 0, second, 0) == 1
assert status("cuMemFree_v2", base + page) == status("cuMemAddressFree", base, 4 * page) == 1

call("cuMemUnmap", base + page, 2 * page)
call("cuMemAddressFree", base, 4 * page)
base = get("cuMemAddressReserve", 2 * page, 0, 0, 0)
map_at(base, second)
call("cuMemRelease", second)
map_at(base + page, first)
assert (load(base), load(base + page)) == (22, 11)
call("cuMemUnmap", base + page, page)
print(store(base + page - 4, 33))
