"""What keras_ff is timed against, in PyTorch. Each is fed from memory, so no loader slows it."""

from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

import torch
from fflib.nn.ff_linear import FFLinear
from fflib.nn.ff_net import FFNet
from fflib.probes.one_hot import TryAllClasses
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def fflib_jobs(data, widths, batch_size, threshold=2.0, rate=1e-3):
    """FFLib's own step and probe."""
    classes = data.num_classes
    x, x_test = (torch.tensor(a).flatten(1) / 255 for a in (data.x_train, data.x_test))
    y, one_hot = torch.tensor(data.y_train), torch.eye(classes)
    sizes = [x.shape[1] + classes, *widths]
    net = FFNet([FFLinear(a, b, threshold, rate) for a, b in pairwise(sizes)], DEVICE)
    probe = TryAllClasses(lambda x, y: net(torch.cat([x, y], 1)), classes)

    def train():
        for rows in torch.randperm(len(x)).split(batch_size):
            images, true = x[rows], y[rows]
            wrong = (true + torch.randint_like(true, 1, classes)) % classes
            net.run_train_combined(
                torch.cat([images, one_hot[true]], 1), torch.cat([images, one_hot[wrong]], 1)
            )

    @torch.no_grad()
    def predict():
        return torch.cat([probe.predict(part) for part in x_test.split(batch_size)]).cpu().numpy()

    return {"train": train, "predict": predict}


def plain_readout_job(data, widths, batch_size):
    """An epoch of `ff.recipes.hinton_readout`. It too shares the first product between labels."""
    classes = data.num_classes
    x, y = (torch.tensor(data.x_train).flatten(1) - 33.0) / 78, torch.tensor(data.y_train)
    layers = torch.nn.ModuleList(torch.nn.Linear(*s) for s in pairwise([x.shape[1], *widths]))
    embedding = torch.nn.Parameter(0.005 * torch.randn(classes, widths[0]))
    readout = torch.nn.Linear(sum(widths[1:]), classes)
    optimizer = torch.optim.AdamW([embedding, *layers.parameters(), *readout.parameters()], 3e-3)
    running = [torch.zeros(width) for width in widths]

    def rms(h):
        return h * (h.square().mean(1, keepdim=True) + 1e-12).rsqrt()

    def climb(drive):
        yield drive, (h := drive.relu())
        for layer in layers[1:]:
            yield (drive := layer(rms(h.detach()))), (h := drive.relu())

    def train():
        for rows in torch.randperm(len(x)).split(batch_size):
            shared, true = layers[0](rms(x[rows])), y[rows]
            with torch.no_grad():
                neutral = [rms(h) for _, h in climb(shared + 10 * embedding.mean(0))]
            logits = readout(torch.cat(neutral[1:], 1))
            beliefs = logits.detach().scatter(1, true[:, None], -torch.inf).softmax(1)
            labels = torch.cat([true, torch.multinomial(beliefs, 1)[:, 0]])
            loss = functional.cross_entropy(logits, true)
            for i, (drive, h) in enumerate(climb(shared.repeat(2, 1) + 10 * embedding[labels])):
                positive, negative = h.square().mean(1).chunk(2)
                real = drive[: len(rows)]
                mean = (real + (h[: len(rows)] - real).detach()).mean(0)
                running[i] = 0.9 * running[i].detach() + 0.1 * mean
                loss += functional.softplus(10 * (negative - positive)).mean()
                loss += 0.03 * running[i].var()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return {"train": train}


_jobs = {}
# A process of its own, where nothing that TensorFlow sets or starts can slow PyTorch.
WORKER = ProcessPoolExecutor(1, get_context("spawn"))


def in_worker(function, *arguments):
    return lambda: WORKER.submit(function, *arguments).result()


def prepare(make, *arguments):
    torch.manual_seed(0)
    if DEVICE == "cuda":
        torch.set_default_device(DEVICE)
    _jobs.update(make(*arguments))


def run(name):
    result = _jobs[name]()
    torch.get_device_module(DEVICE).synchronize()
    return result
