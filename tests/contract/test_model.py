"""Random commands on views, queues and several devices, against plain NumPy."""

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from portable import basic, language_of

import hpc_magic as hpc

SIZE = 160
which = st.integers(0, 1)
spans = st.sampled_from([(0, SIZE), (0, SIZE), (0, 64), (64, 128), (3, 40), (129, 160), (7, 7)])
places = st.integers(0, 63)
values = st.integers(-9, 9)


def machine(devices):
    everywhere = [hpc.device("host"), *devices]
    queues = [q for d in everywhere for q in (d.default_queue, d.queue(), d.queue(out_of_order=True))]
    kernel_queues = queues[3:]
    # Kept across examples, so that repeated launches take the fast path.
    launches = {
        (name, queue): basic(name, language_of(queue.device)).over(SIZE, block=32).on(queue)
        for name in ("scale", "add")
        for queue in kernel_queues
    }

    class Buffers(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.models = [np.arange(SIZE, dtype="f4"), np.zeros(SIZE, "f4")]
            self.buffers = [hpc.array(self.models[0]), hpc.zeros(SIZE, "f4", devices[0])]
            self.promises = []

        def pair(self, index, span):
            buffer = self.buffers[index]
            return buffer if span == (0, SIZE) else buffer[slice(*span)], self.models[index][slice(*span)]

        @rule(index=which, span=spans, place=places, times=st.integers(1, 3))
        def negate(self, index, span, place, times):
            buffer, model = self.pair(index, span)
            for _ in range(times):
                launches["scale", kernel_queues[place % len(kernel_queues)]](-1.0, buffer, len(model))
                model *= -1

        @rule(index=which, span=spans, place=places)
        def add(self, index, span, place):
            (x, x_model), (y, y_model) = self.pair(1 - index, span), self.pair(index, span)
            launches["add", kernel_queues[place % len(kernel_queues)]](x, y, len(y_model))
            y_model += x_model

        @rule(index=which, span=spans, place=places, value=values, blocking=st.booleans(), fill=st.booleans())
        def change(self, index, span, place, value, blocking, fill):
            buffer, model = self.pair(index, span)
            model[:] = value if fill else np.arange(len(model)) + value
            options = {"queue": [None, *queues][place % (len(queues) + 1)], "blocking": blocking}
            buffer.fill(value, **options) if fill else buffer.write(model.copy(), **options)

        @rule(index=which, source=which, span=spans, place=places)
        def copy(self, index, source, span, place):
            buffer, model = self.pair(source, span)
            self.buffers[index].write(buffer, queue=queues[place % len(queues)], blocking=False)
            self.models[index][: len(model)] = model.copy()

        @rule(index=which, place=places)
        def move(self, index, place):
            self.buffers[index].to(everywhere[place % len(everywhere)])

        @rule(index=which, place=places)
        def replace(self, index, place):
            old = self.buffers[index]
            self.buffers[index] = old.copy(queue=queues[place % len(queues)])
            old.free()

        @rule(index=which, span=spans, place=places)
        def read_later(self, index, span, place):
            buffer, model = self.pair(index, span)
            self.promises.append((buffer.read(queue=queues[place % len(queues)], blocking=False).result, model.copy()))

        @rule(index=which, span=spans)
        def snapshot(self, index, span):
            buffer, model = self.pair(index, span)
            self.promises.append((buffer.numpy().copy, model.copy()))

        @invariant()
        def some_copy_is_current(self):
            assert all("current" in buffer.locations.values() for buffer in self.buffers)

        def teardown(self):
            finals = zip((buffer.read for buffer in self.buffers), self.models, strict=True)
            for result, expected in [*self.promises, *finals]:
                np.testing.assert_array_equal(result(), expected)

    return Buffers


def test_buffers_behave_as_numpy_arrays(kernel_devices):
    options = settings(
        max_examples=60,
        stateful_step_count=30,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine(kernel_devices), settings=options)
