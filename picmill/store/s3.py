"""A store in an S3 bucket. Only plain, single-object calls are used, which every S3 server supports."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from picmill.errors import RunError, UserError
from picmill.store.backend import Missing, Store

T = TypeVar("T")

OUTAGE_SECONDS = 60  # waited out once the server has answered before
FIRST_CONTACT_SECONDS = 15
REFUSED = {"AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
LOST_RACE = {"PreconditionFailed", "ConditionalRequestConflict"}


class _LostRace(Exception):
    pass


class S3Store(Store):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.bucket, _, prefix = self.url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        # boto3's retries share one quota between threads and give up within seconds, so _call retries instead.
        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=5,
            max_pool_connections=32,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            self.client = boto3.Session().client("s3", config=config)
        except (BotoCoreError, ValueError) as error:
            raise UserError(f"Cannot use {url}: {error}. Check the AWS_* variables.") from None
        self._patience = FIRST_CONTACT_SECONDS

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        if span and span[0] == span[1]:
            return b""
        extra = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        return self._call(key, lambda: self.client.get_object(**self._at(key), **extra)["Body"].read())

    def put(self, key: str, data: bytes) -> None:
        self._call(key, lambda: self.client.put_object(**self._at(key), Body=data))

    def listing(self, prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each key under the folder `prefix`, with the server's entry for it (Size, ETag)."""
        for page in self._pages(prefix):
            for entry in page.get("Contents", ()):
                yield entry["Key"].removeprefix(self.prefix), entry

    def sizes(self, prefix: str) -> dict[str, int]:
        return {key: entry["Size"] for key, entry in self.listing(prefix)}

    def folders(self, prefix: str) -> list[str]:
        pages = self._pages(prefix, Delimiter="/")
        return [entry["Prefix"].split("/")[-2] for page in pages for entry in page.get("CommonPrefixes", ())]

    def delete(self, key: str) -> None:
        self._call(key, lambda: self.client.delete_object(**self._at(key)))

    def get_tagged(self, key: str) -> tuple[bytes, str] | None:
        def read() -> tuple[bytes, str]:
            reply = self.client.get_object(**self._at(key))
            return reply["Body"].read(), reply["ETag"]

        try:
            return self._call(key, read)
        except Missing:
            return None

    def put_if(self, key: str, data: bytes, tag: str | None) -> bool:
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            self._call(key, lambda: self.client.put_object(**self._at(key), Body=data, **condition))
        except (_LostRace, Missing):
            return False
        return True

    def sweep(self, prefix: str) -> None:
        """S3 never shows a half-written object."""

    def create_bucket(self) -> None:
        if self.bucket not in [entry["Name"] for entry in self._call("", self.client.list_buckets)["Buckets"]]:
            self._call("", lambda: self.client.create_bucket(Bucket=self.bucket))

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self.prefix + key}

    def _pages(self, prefix: str, **options: str) -> list[dict[str, Any]]:
        folder = f"{self.prefix}{prefix}/" if prefix else self.prefix
        pages = self.client.get_paginator("list_objects_v2")
        return self._call(prefix, lambda: list(pages.paginate(Bucket=self.bucket, Prefix=folder, **options)))

    def _call(self, key: str, request: Callable[[], T]) -> T:
        deadline = time.monotonic() + self._patience
        pause = 0.1
        while True:
            try:
                result = request()
            except NoCredentialsError:
                raise UserError(
                    f"No S3 keys for {self.url}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
                ) from None
            except ParamValidationError:
                raise UserError(f"{self.url} is not a valid address. Write it as s3://bucket/prefix.") from None
            except ClientError as error:
                self._raise_if_final(key, error)
                failure: Exception = error
            except BotoCoreError as error:
                failure = error
            else:
                self._patience = OUTAGE_SECONDS
                return result
            if time.monotonic() > deadline:
                server = os.environ.get("AWS_ENDPOINT_URL", "S3")
                raise RunError(
                    f"Cannot reach the store {self.url} at {server}: {failure}. "
                    "Check that the server is up and that AWS_ENDPOINT_URL is right, then run again."
                )
            time.sleep(pause)
            pause = min(2 * pause, 2)

    def _raise_if_final(self, key: str, error: ClientError) -> None:
        code = error.response["Error"].get("Code", "")
        status = error.response["ResponseMetadata"].get("HTTPStatusCode", 500)
        if code in ("NoSuchKey", "InvalidRange"):
            raise Missing(key) from None
        if code in LOST_RACE:
            raise _LostRace from None
        if code in REFUSED:
            raise UserError(
                f"S3 refused the keys for {self.url} ({code}). Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None
        if code == "NoSuchBucket":
            raise UserError(f"The bucket {self.bucket} does not exist. Create it, or name another.") from None
        if status == 507 or (status < 500 and status not in (408, 429)):
            raise RunError(f"S3 refused a request for {self.url}/{key}: {error}") from None
