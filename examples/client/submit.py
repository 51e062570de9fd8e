"""Runs a script at a fedra coordinator, with nothing but gRPC and the code generated from the .proto files."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import grpc

from fedra.v1 import jobs_pb2, jobs_pb2_grpc, script_pb2


def connect(address: str, certificates: Path) -> grpc.Channel:
    authority, key, certificate = (
        (certificates / f"{name}.pem").read_bytes() for name in ("authority", "key", "certificate")
    )
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority, key, certificate))


def upload(script: Path, arguments: dict[str, str]) -> Iterator[jobs_pb2.Upload]:
    files = [script_pb2.SourceFile(name=str(script), text=script.read_text(encoding="utf-8"))]
    submission = jobs_pb2.Submission(script=script_pb2.Script(files=files, arguments=arguments), attended=True)
    return iter([jobs_pb2.Upload(submission=submission), jobs_pb2.Upload(complete=jobs_pb2.Complete())])


def follow(jobs: jobs_pb2_grpc.JobsStub, job_id: str) -> jobs_pb2.Job:
    for event in jobs.Follow(jobs_pb2.FollowRequest(id=job_id)):
        if event.HasField("job"):
            return event.job
        print(event.output.text, end="", file=sys.stderr if event.output.is_log else sys.stdout)
    raise ConnectionError("the output broke off")


def fetch(jobs: jobs_pb2_grpc.JobsStub, job_id: str) -> None:
    last = None
    for piece in jobs.Fetch(jobs_pb2.JobId(id=job_id)):
        path = Path(piece.path).resolve()
        if not path.is_relative_to(Path.cwd()) or any(part.startswith(".") for part in Path(piece.path).parts):
            raise ValueError(f"the result {piece.path!r} is hidden, or outside the working folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if path == last else "wb") as file:
            file.write(piece.data)
        last = path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="the coordinator's HOST:PORT")
    parser.add_argument("certificates", type=Path, help="the analyst's folder, from `fedra pki issue`")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs="*", metavar="NAME=VALUE")
    options = parser.parse_args()

    with connect(options.address, options.certificates) as channel:
        jobs = jobs_pb2_grpc.JobsStub(channel)
        job = jobs.Submit(upload(options.script, dict(pair.split("=", 1) for pair in options.arguments)))
        job = follow(jobs, job.id)
        fetch(jobs, job.id)
    if job.error:
        print(job.error, file=sys.stderr)
    return job.exit_status


if __name__ == "__main__":
    sys.exit(main())
