"""The two hand-written sweeps that fairsweep is timed against. They use nothing of fairsweep.

plain    What the Ray Tune and MLflow tutorials lead to: each trial trains from scratch in
         float32 from a DataLoader, then evaluates.
careful  What an expert writes in an afternoon: one shared base, images in memory, mixed precision
         where it is faster, cached features, reused actors, one trial for each point.

Both refit the head on features that they extract once, which is generous to `plain`.
Usage: python -m benchmarks.baselines JOB.json, as `benchmarks.speed` does.
"""

import json
import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.metrics import roc_auc_score

CLEAN = ("clean", 0)
DAMAGED = [(kind, level) for kind in ("IC", "GN", "GB", "BWN") for level in range(1, 6)]
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def device():
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def perturbation(kind, level):
    import albumentations as A

    i, side = level - 1, (4, 6, 10, 12, 14)[level - 1] / 256
    quality, std, sigma = (90, 75, 60, 45, 30)[i], (10 * level) ** 0.5 / 255, 0.5 + 0.3 * level
    return {
        "clean": lambda: A.NoOp(),
        "IC": lambda: A.ImageCompression(quality_range=(quality, quality), p=1),
        "GN": lambda: A.GaussNoise(std_range=(std, std), p=1),
        "GB": lambda: A.GaussianBlur((2 * level + 1,) * 2, (sigma, sigma), p=1),
        "BWN": lambda: A.CoarseDropout((5 * level - 1,) * 2, (side, side), (side, side), p=1),
    }[kind]()


class Split:
    """One split's rows; as a Dataset, its images under one condition."""

    def __init__(self, table, size, in_memory):
        self.paths, self.size, self.damage = table["path"].tolist(), size, None
        self.labels = torch.tensor((table["label"] == "fake").to_numpy(), dtype=torch.long)
        named = {"gender": table["gender"], "race": table["race"]}
        named["intersection"] = table["gender"] + table["race"]
        self.attributes = {name: pd.factorize(column)[0] for name, column in named.items()}
        self.groups = torch.tensor(self.attributes["intersection"])
        self.images = [self.read(path) for path in self.paths] if in_memory else None

    @staticmethod
    def read(path):
        return np.array(Image.open(path).convert("RGB"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        image = self.images[row] if self.images else self.read(self.paths[row])
        image = self.damage(image=image)["image"] if self.damage else image
        if image.shape[:2] != (self.size, self.size):
            image = np.array(Image.fromarray(image).resize((self.size,) * 2, Image.BILINEAR))
        return image

    def batches(self, rows, condition=CLEAN):
        self.damage = None if condition == CLEAN else perturbation(*condition)
        if self.images:
            with ThreadPoolExecutor(1) as pool:
                ahead = pool.map(lambda part: np.stack([self[row] for row in part]), rows)
                yield from (normalised(torch.from_numpy(pixels)) for pixels in ahead)
        else:
            loader = torch.utils.data.DataLoader(self, batch_sampler=rows, num_workers=2)
            yield from (normalised(pixels).contiguous() for pixels in loader)


def normalised(pixels):
    pixels = pixels.to(device()).permute(0, 3, 1, 2)
    return (pixels / 255 - MEAN.to(device())[:, None, None]) / STD.to(device())[:, None, None]


def load_splits(job):
    table = pd.read_csv(job["manifest"])
    table["path"] = [str(Path(job["manifest"]).parent / path) for path in table["path"]]
    in_memory = job["style"] == "careful"
    return {
        name: Split(rows, job["image_size"], in_memory) for name, rows in table.groupby("split")
    }


def mixed(job, training):
    """On a CPU, bfloat16 speeds up only inference for the benchmark's default backbone."""
    on_cpu = not training and torch.cpu._is_avx512_bf16_supported()
    enabled = job["style"] == "careful" and (device().type == "cuda" or on_cpu)
    return torch.autocast(device().type, torch.bfloat16, enabled=enabled)


def new_model(job, pretrained=True):
    model = timm.create_model(job["backbone"], pretrained=pretrained, num_classes=2).to(device())
    for parameter in model.get_classifier().parameters():
        torch.nn.init.zeros_(parameter)
    return model.to(memory_format=torch.channels_last) if job["style"] == "careful" else model


def extract(model, images):
    return model.forward_head(model.forward_features(images), pre_logits=True).float()


@torch.no_grad()
def features_of(job, model, split, condition=CLEAN):
    model.eval()
    rows = [part.tolist() for part in torch.arange(len(split)).split(64)]
    with mixed(job, training=False):
        return torch.cat([extract(model, images) for images in split.batches(rows, condition)])


def train_base(job, splits, seed):
    torch.manual_seed(seed)
    model, train, val = new_model(job), splits["train"], splits["val"]
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=job["style"] == "careful")
    steps = job["epochs"] * math.ceil(len(train) / 32)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, steps)
    best = (0, None)
    for _ in range(job["epochs"]):
        model.train()
        rows = [part.tolist() for part in torch.randperm(len(train)).split(32)]
        for part, images in zip(rows, train.batches(rows), strict=True):
            with mixed(job, training=True):
                loss = F.cross_entropy(model(images), train.labels[part].to(device()))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        logits = model.get_classifier()(features_of(job, model, val)).detach().cpu()
        auc = roc_auc_score(val.labels, logits[:, 1] - logits[:, 0])
        if auc > best[0]:
            best = auc, {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(best[1])
    return model


def fairness_index(features, groups):
    values, losses = (features - features.mean(0)) / features.std(0).clamp(min=1e-12), []
    for rows in torch.randperm(len(values)).split(64):
        batch, others = values[rows].T, ~torch.eye(len(rows), dtype=torch.bool, device=device())
        near = (-((batch[:, :, None] - batch[:, None]) ** 2)).exp() * others
        same = (groups[rows, None] == groups[rows]).to(device())
        losses.append(-(((near * same).sum(2) + 1e-9) / (near.sum(2) + 1e-9)).log().mean(1))
    return torch.stack(losses).mean(0)


def sinkhorn(x, z, epsilon):
    """100 log-domain steps, for the reals and the fakes at once; the plan is held fixed."""
    cost = (x[:, :, None] - z[:, None]) ** 2
    with torch.no_grad():
        kernel, g = -cost / epsilon, torch.zeros_like(z)
        for _ in range(100):
            f = -(kernel + g[:, None]).logsumexp(2) - math.log(x.shape[1])
            g = -(kernel + f[:, :, None]).logsumexp(1) - math.log(z.shape[1])
    return ((kernel + f[:, :, None] + g[:, None]).exp() * cost).sum()


def aligned_steps(train, epochs):
    """Return, for each step, 32 reals and 32 fakes, then as many of one group."""
    labels, groups = train.labels.numpy(), train.groups.numpy()
    everyone = [np.flatnonzero(labels == label) for label in (0, 1)]
    by_group = [[rows[groups[rows] == g] for rows in everyone] for g in np.unique(groups)]
    rng = np.random.default_rng(0)
    return [
        np.concatenate(
            [rng.choice(r, 32) for r in (*everyone, *by_group[rng.integers(len(by_group))])]
        )
        for _ in range(epochs * math.ceil(len(everyone[1]) / 32))
    ]


def aligned_loss(margins, point):
    loss = F.softplus(torch.cat([margins[:32], -margins[32:64]])).mean()
    everyone, group = margins.sigmoid().view(2, 2, 32)
    return loss + point["lambda"] * sinkhorn(group, everyone, point["epsilon"])


def refit_head(point, head, features, index, train):
    """Return a function from features to scores."""
    mean, std = features.mean(0), features.std(0)
    std = std + 0.1 * std.mean()
    values, (weight, bias) = (features - mean) / std, head
    weight, bias = (weight * std).requires_grad_(), (bias + weight @ mean).requires_grad_()
    mask = torch.ones_like(mean)
    for iteration in range(1, point["iterations"] + 1):
        mask[index.argsort()[: iteration * round(point["ratio"] * len(mask))]] = 0
        steps = aligned_steps(train, 5)
        optimizer = torch.optim.Adam([weight, bias], 0.16 / math.sqrt(len(mask)), fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(steps))
        for rows in steps:
            optimizer.zero_grad()
            aligned_loss(values[rows] @ (weight * mask) + bias, point).backward()
            optimizer.step()
            schedule.step()
    raw = (weight * mask / std).detach()
    return lambda other: other.float() @ raw + (bias.detach() - mean @ raw)


def full_rounds(job, point, model, train):
    head, mask = model.get_classifier(), torch.ones(model.head_hidden_size, device=device())
    for _ in range(point["iterations"]):
        index = fairness_index(features_of(job, model, train), train.groups)
        mask[
            index.masked_fill(mask == 0, math.inf).argsort()[: round(point["ratio"] * len(mask))]
        ] = 0
        steps = [rows.tolist() for rows in aligned_steps(train, 1)]
        optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(steps))
        for images in train.batches(steps):
            with mixed(job, training=True):
                parts = [extract(model.train(), images[:64]), extract(model.eval(), images[64:])]
            optimizer.zero_grad()
            aligned_loss(head(torch.cat(parts) * mask).diff()[:, 0], point).backward()
            optimizer.step()
            schedule.step()
    return lambda features: head(features * mask).diff()[:, 0].detach()


def metrics_of(scores, split, matched):
    labels, found = split.labels.numpy(), {}
    found["auc"] = roc_auc_score(labels, scores)
    thresholds = {"0.5": 0, "matched": matched, "rematched": np.quantile(scores[labels == 0], 0.9)}
    for name, codes in split.attributes.items():
        groups = [codes == code for code in range(codes.max() + 1)]
        aucs = np.array([roc_auc_score(labels[rows], scores[rows]) for rows in groups])
        found[f"es_auc/{name}"] = found["auc"] / (1 + np.abs(aucs - found["auc"]).sum())
        for kind, threshold in thresholds.items():
            flagged = scores >= threshold
            fpr, tpr = ([flagged[rows & (labels == y)].mean() for rows in groups] for y in (0, 1))
            found[f"f_fpr/{name}/{kind}"] = np.abs(fpr - flagged[labels == 0].mean()).sum()
            found[f"f_meo/{name}/{kind}"] = max(np.ptp(fpr), np.ptp(tpr))
            found[f"f_dp/{name}/{kind}"] = np.ptp([flagged[rows].mean() for rows in groups])
            found[f"f_oae/{name}/{kind}"] = np.ptp(
                [(flagged == labels)[rows].mean() for rows in groups]
            )
    return found


def embed_all(job, model, splits):
    conditions = [CLEAN, *(DAMAGED if job["perturbed"] else ())]
    return {
        (name, condition): features_of(job, model, splits[name], condition).half().cpu().numpy()
        for name in ("val", "test")
        for condition in conditions
    }


def prepare(job, seed):
    """Return what the points of a sweep can share."""
    splits = load_splits(job)
    model = train_base(job, splits, seed)
    if job["scope"] == "full":
        return {"splits": splits, "weights": model.cpu().state_dict()}
    features = features_of(job, model, splits["train"])
    shared = {
        "splits": splits,
        "head": [p.detach().diff(dim=0)[0] for p in model.get_classifier().parameters()],
        "features": features,
        "index": fairness_index(features, splits["train"].groups),
        "evaluated": embed_all(job, model, splits),
    }
    for split in splits.values():
        split.images = None
    return shared


def trial(config, job, shared):
    import mlflow
    from ray import tune

    began, point = time.perf_counter(), config["point"]
    torch.set_num_threads(job["threads"])
    shared = shared or prepare(job, point["seed"])
    splits = shared["splits"]
    if job["scope"] == "head":
        fitted = (shared[name] for name in ("head", "features", "index"))
        score, evaluated = refit_head(point, *fitted, splits["train"]), shared["evaluated"]
    else:
        model = new_model(job, pretrained=False)
        model.load_state_dict(shared["weights"])
        score = full_rounds(job, point, model, splits["train"])
        evaluated = embed_all(job, model, splits)
    scores = {
        place: score(torch.tensor(features, device=device()).float()).cpu().numpy()
        for place, features in evaluated.items()
    }
    matched = np.quantile(scores["val", CLEAN][splits["val"].labels == 0], 0.9)
    found = {place: metrics_of(own, splits[place[0]], matched) for place, own in scores.items()}
    mlflow.set_tracking_uri(job["mlflow"])
    with mlflow.start_run():
        mlflow.log_params(point)
        mlflow.log_metrics(
            {f"{s}/{k}": v for s in ("val", "test") for k, v in found[s, CLEAN].items()}
        )
        mlflow.log_dict({str(place): values for place, values in found.items()}, "metrics.json")
    tune.report({"auc": found["test", CLEAN]["auc"], "seconds": time.perf_counter() - began})


def main(file):
    import mlflow
    import ray
    from ray import tune

    job = json.loads(Path(file).read_text())
    os.chdir(Path(file).parent)
    job["mlflow"] = f"sqlite:///{Path('mlflow.db').absolute()}"
    mlflow.MlflowClient(job["mlflow"]).search_experiments()
    seed, *others = {point["seed"] for point in job["points"]}
    shared = prepare(job, seed) if job["style"] == "careful" and not others else None
    ray.init(address="local", include_dashboard=False)
    cpus, gpus = (int(ray.cluster_resources().get(name, 0)) for name in ("CPU", "GPU"))
    slots = min(len(job["points"]), gpus or cpus)
    job["threads"] = cpus // slots
    resources = {"cpu": job["threads"], "gpu": min(1, gpus)}
    results = tune.Tuner(
        tune.with_resources(tune.with_parameters(trial, job=job, shared=shared), resources),
        param_space={"point": tune.grid_search(job["points"])},
        tune_config=tune.TuneConfig(reuse_actors=job["style"] == "careful"),
        run_config=tune.RunConfig(storage_path=str(Path("tune").absolute()), verbose=0),
    ).fit()
    trials = [{key: result.metrics[key] for key in ("auc", "seconds")} for result in results]
    Path("outcome.json").write_text(json.dumps({"slots": slots, "trials": trials}))


if __name__ == "__main__":
    from benchmarks.baselines import main  # so that workers import the trial by name

    main(Path(sys.argv[1]).absolute())
