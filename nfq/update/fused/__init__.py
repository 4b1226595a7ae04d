"""The fused engine: the reference's arithmetic in few torch operations, on the CPU or a GPU."""

import functools
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from nfq.buffer import Rows
from nfq.network import Nets
from nfq.update.device import TorchEngine
from nfq.update.fused import chunks, graph, optimizers
from nfq.update.fused.chunks import Chunk, Picks
from nfq.update.fused.passes import Passes
from nfq.update.job import Job, shared_rows

# Activations in one chunk of rows. Larger batches are summed chunk by chunk.
CPU_CHUNK_FLOATS, GPU_CHUNK_FLOATS = 2**22, 2**27


def _best(q: Tensor, barred: Tensor | None) -> Tensor:
    return (q if barred is None else q + barred).amax(1, keepdim=True)


class FusedEngine(TorchEngine):
    passes: Passes | None = None

    @functools.cached_property
    def _run(self) -> Callable[[list[Tensor]], Tensor]:
        captured = self.config.fit.cuda_graph
        return graph.Replayer(self._loop, self.mirror.state) if captured else self._loop

    def k_loop(self, job: Job) -> Tensor:
        """All that comes from the host is sent first. Nothing goes back until the loop is over."""
        seeds, budget = job.seeds, GPU_CHUNK_FLOATS if self.on_gpu else CPU_CHUNK_FLOATS
        self.job = job
        self.chunk_rows = min(max(budget // (len(seeds) * sum(self.layout.widths)), 16), job.batch)
        if not self.passes or (self.passes.seeds, self.passes.rows) != (
            len(seeds),
            self.chunk_rows,
        ):
            self.passes = Passes(self.layout, len(seeds), self.chunk_rows, self.mirror.device)
        inputs = [seeds, optimizers.schedule(job), job.bounds[seeds, :, None, None]]
        inputs += [array[seeds] for array in self.learner.nets[1:]]
        if job.whole and not self.config.fit.cuda_graph:  # sharing changes shapes with the data
            data = self.mirror.buffer.rows
            shared = np.stack([shared_rows(Rows(*(x[p] for x in data)), job.size) for p in seeds])
            continues = data.discount[seeds, : job.size] != 0
            for first in range(0, job.size, self.chunk_rows):
                part = slice(first, first + self.chunk_rows)
                inputs += chunks.share_columns(first, shared[:, part], continues[:, part])
        else:
            inputs.append(np.stack([job.minibatches(seed) for seed in seeds], 1))
        # Inference mode takes a fifth off each small operation. The stand-in for a GPU lacks it.
        with torch.inference_mode(self.mirror.device.type == "cpu"), torch.no_grad():
            return self._run([self.mirror.tensor(array) for array in inputs])

    def _loop(self, inputs: list[Tensor]) -> Tensor:
        job, fit, passes = self.job, self.config.fit, self.passes
        assert passes
        seeds, schedule, bounds, *rest = inputs
        weights, average, moments = (state[seeds] for state in self.mirror.state)
        scales, rows = Nets._make([weights, *rest[:5]]), rest[5:]
        low, high = bounds[:, 0], bounds[:, 1]
        frozen, spare, grad = weights.clone(), torch.empty_like(weights), passes.grad
        layers, frozen_layers, (m, v) = passes.bind(weights), passes.bind(frozen), moments.unbind(1)

        def batch(step: int) -> Iterable[Chunk]:
            if len(rows) == 1:
                picks = map(chunks.own_columns, rows[0][step].long().split(self.chunk_rows, 1))
            else:
                picks = map(Picks, rows[0::3], rows[1::3], rows[2::3])
            return (
                chunks.gather(self.mirror.rows, seeds, scales, p, self.layout.actions)
                for p in picks
            )

        def targets_of(chunk: Chunk, next_q: Tensor) -> Tensor:
            future = _best(next_q, chunk.next_barred)
            future = future if fit.slack is None else future.clamp(low, high)
            return torch.addcmul(chunk.reward, chunk.discount, future)

        whole = list(batch(0)) if job.whole else None
        targets: dict[int, Tensor] = {}
        rates, epsilons, keeps, blends = (column.unbind() for column in schedule.unbind(1))
        for step in range(job.steps):
            is_fresh, totals = step % fit.steps_per_target == 0, []
            if is_fresh and fit.steps_per_target > 1:
                frozen.copy_(weights)
            for number, chunk in enumerate(whole or batch(step)):
                with self.phase("forward"):
                    count = chunk.action.shape[2]
                    if is_fresh:  # the targets' weights are today's, so one pass serves both
                        outputs = passes.forward(layers, chunk.states)
                        target = targets_of(chunk, outputs[-1].gather(2, chunk.successor))
                    else:
                        if whole:
                            target = targets[number]
                        else:
                            next_states = chunk.states[:, :, count:]
                            target = targets_of(
                                chunk, passes.forward(frozen_layers, next_states)[-1]
                            )
                        outputs = passes.forward(layers, chunk.states[:, :, :count])
                    targets[number] = target
                    q = outputs[-1].narrow(2, 0, count)
                    taken = q.gather(1, chunk.action)
                    error = taken - target
                    if fit.advantage:
                        error.add_(_best(q, chunk.barred) - taken, alpha=fit.advantage)
                    if step == job.steps - 1:
                        totals.append((taken, error.square()))
                with self.phase("backward"):
                    slope = torch.zeros_like(q).scatter_(1, chunk.action, error.div_(job.batch))
                    part = passes.backward(layers, outputs, slope)
                    if number:
                        grad.add_(part)
                    else:
                        grad = part if count == job.batch else part.clone()
            with self.phase("optimizer"):
                if self.config.optimizer.weight_decay:
                    weights.mul_(keeps[step])
                name = self.config.optimizer.name
                optimizers.descend(name, rates[step], epsilons[step], weights, grad, m, v, spare)
                if fit.average:
                    average.lerp_(weights, blends[step])

        results = weights, average if fit.average else weights, moments
        for state, result in zip(self.mirror.state, results, strict=True):
            state.index_copy_(0, seeds, result)
        taken, squares = (torch.cat(parts, 2)[:, 0] for parts in zip(*totals, strict=True))
        return torch.stack([squares.mean(1) / 2, taken.mean(1), taken.amin(1), taken.amax(1)], 1)
