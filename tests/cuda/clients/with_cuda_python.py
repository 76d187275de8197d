import numpy as np
from cuda.bindings import driver
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

SOURCE = 'extern "C" __global__ void twice(float *values) { values[threadIdx.x] *= 2; }'

device = Device()
device.set_current()
stream = device.create_stream()
twice = Program(SOURCE, "c++", ProgramOptions(arch="sm_90")).compile("cubin").get_kernel("twice")
host = np.arange(100, dtype=np.float32)
_, numbers = driver.cuMemAlloc(host.nbytes)
driver.cuMemcpyHtoD(numbers, host, host.nbytes)
launch(stream, LaunchConfig(grid=1, block=100), twice, int(numbers))
stream.sync()
driver.cuMemcpyDtoH(host, numbers, host.nbytes)
print(host.sum())
launch(stream, LaunchConfig(grid=1, block=101), twice, int(numbers))
stream.sync()
