"""Each test stalls one stream, so that work which is not ordered after it gives a wrong answer.

Compiling and allocating wait for the device, which would hide a race, so every scenario runs
several times and the later rounds find their kernels and memory ready.
"""

import gc

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.cuda.streams import Queue
from kernellab.backends.registry import get_backend

pytestmark = pytest.mark.gpu

N = 1000
COPY = kl.Kernel.from_source(
    "__global__ void copy(float* out, const float* x) { out[threadIdx.x] = x[threadIdx.x]; }",
    "copy",
)


class Race:
    def __init__(self, torch, stall):
        self.torch, self.stall = torch, stall
        self.side, self.other = torch.cuda.Stream(), torch.cuda.Stream()
        self.x, self.y = torch.zeros(N, device="cuda"), torch.zeros(N, device="cuda")

    def on(self, stream):
        return self.torch.cuda.stream(stream)

    def fill_late(self, tensor, value):
        self.stall()
        tensor.fill_(value)

    def own(self, value):
        array = get_backend("cuda").upload(np.full(N, value, np.float32))
        self.torch.cuda.synchronize()
        return array

    def run(self, scenario):
        """Whether each round's result held that round's value."""
        outcomes = []
        for value in (1.0, 2.0, 3.0):
            self.torch.cuda.synchronize()
            result = scenario(self, value)
            self.torch.cuda.synchronize()
            values = result.cpu().numpy() if hasattr(result, "cpu") else np.asarray(result)
            outcomes.append(bool((values == value).all()))
        return outcomes


def result_of_a_side_stream_read_on_the_host(race, value):
    with race.on(race.side):
        race.fill_late(race.x, value)
        result = kl.cat([race.x])
    return result.get()


def result_of_a_side_stream_used_on_the_default_one(race, value):
    with race.on(race.side):
        race.fill_late(race.x, value)
        result = kl.cat([race.x])
    return kl.cat([result], out=race.y)


def result_of_the_default_stream_used_on_a_side_one(race, value):
    race.fill_late(race.x, value)
    result = kl.cat([race.x])
    with race.on(race.side):
        return kl.cat([result], out=race.y)


def result_exported_to_another_stream(race, value):
    with race.on(race.side):
        race.fill_late(race.x, value)
        result = kl.cat([race.x])
    with race.on(race.other):
        return race.y.copy_(race.torch.from_dlpack(result))


def result_exported_by_the_array_interface(race, value):
    race.fill_late(race.x, value)
    result = kl.cat([race.x])
    with race.on(race.other):
        return race.y.copy_(race.torch.as_tensor(result, device="cuda"))


def chosen_stream_waits_for_the_tensors(race, value):
    race.fill_late(race.x, value)
    return kl.cat([race.x], out=race.y, stream=race.side)


def tensors_wait_for_the_chosen_stream(race, value):
    race.x.fill_(value)
    with race.on(race.side):
        race.stall()
    COPY.launch(race.y, race.x, grid=1, block=N, stream=race.side.cuda_stream)
    race.x.fill_(-1)
    return race.y


def array_written_by_its_borrower_and_handed_back(race, value):
    array = race.own(-1)
    with race.on(race.side):
        race.fill_late(race.torch.from_dlpack(array), value)
        return kl.cat([array]).get()


def write_waits_for_a_reader_on_another_stream(race, value):
    array, spoiler = race.own(value), race.own(-1)
    with race.on(race.side):
        race.stall()
        kl.cat([array], out=race.y)
    kl.cat([spoiler], out=array)
    return race.y


def second_write_on_the_default_stream_is_waited_for(race, value):
    array, source = race.own(-1), race.own(value)
    with race.on(race.side):
        kl.cat([array], out=race.y)
    race.stall()
    kl.cat([source], out=array)
    with race.on(race.side):
        return kl.cat([array], out=race.y)


def freed_memory_is_not_reused_under_a_reader(race, value):
    array, spoiler = race.own(value), race.own(-1)
    address = array._pointer
    with race.on(race.side):
        race.stall()
        kl.cat([array], out=race.y)
    del array
    assert kl.cat([spoiler])._pointer == address
    return race.y


SCENARIOS = [
    result_of_a_side_stream_read_on_the_host,
    result_of_a_side_stream_used_on_the_default_one,
    result_of_the_default_stream_used_on_a_side_one,
    result_exported_to_another_stream,
    result_exported_by_the_array_interface,
    chosen_stream_waits_for_the_tensors,
    tensors_wait_for_the_chosen_stream,
    array_written_by_its_borrower_and_handed_back,
    write_waits_for_a_reader_on_another_stream,
    second_write_on_the_default_stream_is_waited_for,
    freed_memory_is_not_reused_under_a_reader,
]


@pytest.fixture
def race(torch, stall):
    return Race(torch, stall)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_work_is_ordered(race, scenario):
    assert all(race.run(scenario))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_goes_wrong_without_ordering(race, scenario, monkeypatch):
    monkeypatch.setattr(Queue, "follow", lambda self, other: None)
    assert not all(race.run(scenario))


def test_borrowed_memory_is_not_reused_while_its_borrower_may_read_it(race):
    def scenario(race, value):
        tensor, spoiler = race.torch.from_dlpack(race.own(value)), race.own(-1)
        address = tensor.data_ptr()
        with race.on(race.side):
            race.stall()
            race.y.copy_(tensor)
        del tensor
        assert kl.cat([spoiler])._pointer != address
        return race.y

    assert all(race.run(scenario))


def test_side_streams_do_not_wait_for_each_other(race):
    for _ in range(2):
        race.torch.cuda.synchronize()
        with race.on(race.side):
            race.stall()
            kl.sum(race.x)
        with race.on(race.other):
            kl.sum(race.y)
        race.other.synchronize()
    assert not race.side.query()


def test_a_result_outlives_its_cupy_stream(race, cupy):
    def scenario(race, value):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            with race.on(race.torch.cuda.ExternalStream(stream.ptr)):
                race.stall()
            result = kl.cat([cupy.full(N, value, "f4")])
        del stream
        gc.collect()
        return result.get()

    assert all(race.run(scenario))


def test_an_input_with_dlpack_alone_is_read_before_its_memory_is_reused(race):
    def scenario(race, value):
        race.stall()
        with race.on(race.side):
            x = race.x.fill_(value)
            members = {"__dlpack__": x.__dlpack__, "__dlpack_device__": x.__dlpack_device__}
            result = kl.cat([type("Foreign", (), members)()])
            x.fill_(-1)
        return result.get()

    assert all(race.run(scenario))


def test_streams_share_a_device_variable(race):
    source = "__device__ float sum; __global__ void add(float* x) { *x = sum += 2; }"
    add = kl.Kernel.from_source(source, "add")
    for stream in (0, race.side, race.other):
        add.launch(race.x, grid=1, block=1, stream=stream)
    assert race.x[0] == 6


def test_every_kind_of_stream_is_taken(race, torch, cupy, pycuda):
    streams = [race.side, torch.Stream("cuda"), cupy.cuda.Stream(), cupy.cuda.Stream.ptds]
    for stream in [*streams, pycuda.Stream(), 0, 1]:
        assert kl.sum(race.own(2), stream=stream).get() == 2 * N
    assert kl.sum(np.ones(N), backend="cuda", stream=race.side) == N
    with pytest.raises(TypeError, match="stream must be"):
        kl.sum(race.x, stream="side")
