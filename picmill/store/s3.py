"""A store in an S3 bucket. Only plain, single-object calls are used, which every S3 server supports."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from picmill.core.errors import RunError, UserError
from picmill.core.hashing import fingerprint
from picmill.store.access import Access, access_for
from picmill.store.backend import FORMAT, FORMAT_KEY, Missing, Store, Unreachable
from picmill.store.probe import probe, unfit

T = TypeVar("T")

OUTAGE_SECONDS = 60  # waited out, from the first failure, once the server has answered before
FIRST_CONTACT_SECONDS = 15
STALL_SECONDS = 15  # of silence, after which a request is sent again
LARGE_STALL_SECONDS = 60  # a slow server is silent while it stores a pack
LARGE_BYTES = 4 << 20
PROBED = "conditional_writes"  # in the format marker: the servers that passed, since a store may be moved to another
REFUSED = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
PASSING = {"RequestTimeout", "IncompleteBody", "ConditionalRequestConflict", "OperationAborted"}  # though 400 or 409
PERMISSIONS = {"ListObjectsV2": "ListBucket", "ListBuckets": "ListAllMyBuckets"}  # others are named as the operation


class _LostRace(Exception):
    pass


class _Denied(UserError):
    pass


class _NotImplemented(RunError):
    pass


def _clients(access: Access, *stall_seconds: float, signature: str | None = None) -> list[Any]:
    # boto3's retries share one quota between threads and give up within seconds, so _call retries instead.
    config = Config(
        retries={"total_max_attempts": 1},
        connect_timeout=5,
        signature_version=signature,
        max_pool_connections=32,
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    if access.file is None:
        session, chosen = boto3.Session(), {}
    else:
        # The user's profile and settings are meant for another server.
        unset = {"profile": (None, None, None, None), "config_file": (None, None, os.devnull, None)}
        session, stack = boto3.Session(botocore_session=botocore.session.Session(unset)), dict(access.variables)
        config = config.merge(Config(use_fips_endpoint=False, use_dualstack_endpoint=False))
        chosen = {
            "endpoint_url": stack["AWS_ENDPOINT_URL"],
            "region_name": stack["AWS_DEFAULT_REGION"],
            "aws_access_key_id": stack["AWS_ACCESS_KEY_ID"],
            "aws_secret_access_key": stack["AWS_SECRET_ACCESS_KEY"],
        }
    return [session.client("s3", config=config.merge(Config(read_timeout=wait)), **chosen) for wait in stall_seconds]


class S3Store(Store):
    access: Access

    def __init__(self, url: str, access: Access | None = None) -> None:
        self.url = url.rstrip("/")
        self.access = access or access_for(self.url)
        self.bucket, _, prefix = self.url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        try:
            self.client, self._large_client = _clients(self.access, STALL_SECONDS, LARGE_STALL_SECONDS)
        except (BotoCoreError, ValueError) as error:
            raise UserError(f"Cannot use {url}: {error}. Check the AWS_* variables.") from None
        self._patience = FIRST_CONTACT_SECONDS
        self._probed = False
        self._probing = threading.Lock()

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        if span and span[0] == span[1]:
            return b""
        extra = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        return self._read(key, **extra)[0]

    def put(self, key: str, data: bytes) -> None:
        def write() -> None:
            client = self._large_client if len(data) > LARGE_BYTES else self.client
            client.put_object(**self._at(key), Body=data)

        self._call(key, write)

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
        try:
            return self._read(key)
        except Missing:
            return None

    def put_if(self, key: str, data: bytes, tag: str | None) -> bool | None:
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        attempts = 0

        def write() -> None:
            nonlocal attempts
            attempts += 1
            self.client.put_object(**self._at(key), Body=data, **condition)

        try:
            self._call(key, write)
        except (_LostRace, Missing):
            return False if attempts == 1 else None
        except _NotImplemented:
            raise unfit(self.url, f"does not implement {'If-Match' if tag else 'If-None-Match'} (501)") from None
        return True

    def page_link(self, key: str, seconds: int) -> str:
        (client,) = _clients(self.access, STALL_SECONDS, signature="s3v4")  # boto3 presigns with a retired version
        shown = {"ResponseContentType": "text/html; charset=utf-8", "ResponseCacheControl": "no-store"}
        return str(self._call(key, lambda: client.generate_presigned_url("get_object", self._at(key) | shown, seconds)))

    def create_bucket(self) -> None:
        def create() -> None:  # retried as one, since a lost reply may hide that it exists by now
            if self.bucket not in [entry["Name"] for entry in self.client.list_buckets()["Buckets"]]:
                self.client.create_bucket(Bucket=self.bucket)

        self._call("", create)

    def _before_pointer_write(self) -> None:
        # A stack's MinIO is one server, though its port changes.
        server = fingerprint("stack" if self.access.file else self.client.meta.endpoint_url)
        with self._probing:
            if self._probed:
                return
            marker = self.read_pointer(FORMAT_KEY)
            self._format(marker)
            passed = server in (marker or {}).get(PROBED, ())
            if not passed:
                probe(self)
            self._probed = True

        def note(stored: Any) -> Any:
            # An older format stays: a lease alone, as on the source of a `copy`, must not lock an older picmill out.
            found = stored or {"format": FORMAT}
            return found | {PROBED: sorted({server, *found.get(PROBED, ())})}

        if not passed:
            self.update_pointer(FORMAT_KEY, note)

    def _read(self, key: str, **options: str) -> tuple[bytes, str]:
        def read() -> tuple[bytes, str]:
            reply = self.client.get_object(**self._at(key), **options)
            return reply["Body"].read(), reply.get("ETag", "")

        try:
            return self._call(key, read)
        except _Denied:
            # S3 also denies a missing key to those who may not list. A listing tells which permission is lacking.
            full = self.prefix + key
            listed = self._call(key, lambda: self.client.list_objects_v2(Bucket=self.bucket, Prefix=full, MaxKeys=1))
            if full not in [entry["Key"] for entry in listed.get("Contents", ())]:
                raise Missing(key) from None
        return self._call(key, read)  # it may have been written only since

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self.prefix + key}

    def _pages(self, prefix: str, **options: str) -> list[dict[str, Any]]:
        folder = f"{self.prefix}{prefix}/" if prefix else self.prefix
        where = {"Bucket": self.bucket, "Prefix": folder, **options}
        return self._call(prefix, lambda: list(self.client.get_paginator("list_objects_v2").paginate(**where)))

    def _follow_stack(self) -> None:
        if (access := self.access.renewed()) != self.access:
            self.client, self._large_client = _clients(access, STALL_SECONDS, LARGE_STALL_SECONDS)
            self.access = access

    def _call(self, key: str, request: Callable[[], T]) -> T:
        deadline = None
        pause = 0.1
        while True:
            tried = self.access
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
                self._follow_stack()
                if self.access != tried:
                    deadline = None
            else:
                self._patience = OUTAGE_SECONDS
                return result
            deadline = deadline or time.monotonic() + self._patience
            if time.monotonic() > deadline:
                check = (
                    "`picmill up` runs" if self.access.file else "the server is up and that AWS_ENDPOINT_URL is right"
                )
                raise Unreachable(
                    f"Cannot reach the store {self.url} at {self.client.meta.endpoint_url}: {failure}. "
                    f"Check that {check}, then run again."
                )
            time.sleep(pause)
            pause = min(2 * pause, 2)

    def _raise_if_final(self, key: str, error: ClientError) -> None:
        code = error.response["Error"].get("Code", "")
        status = error.response["ResponseMetadata"].get("HTTPStatusCode", 500)
        if code in ("NoSuchKey", "InvalidRange"):
            self._patience = OUTAGE_SECONDS
            raise Missing(key) from None
        if status == 412:
            raise _LostRace from None
        if code == "AccessDenied":
            lacking = PERMISSIONS.get(error.operation_name, error.operation_name)
            raise _Denied(
                f"The keys for {self.url} lack the permission s3:{lacking} (AccessDenied). A store needs s3:ListBucket "
                "on the bucket, and s3:GetObject, s3:PutObject and s3:DeleteObject on its objects; reading needs the "
                "first two. Grant them, or use other keys."
            ) from None
        if code in REFUSED:
            raise UserError(
                f"S3 refused the keys for {self.url} ({code}). Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None
        if code == "NoSuchBucket":
            raise UserError(f"The bucket {self.bucket} does not exist. Create it, or name another.") from None
        if status == 501 or code == "NotImplemented":
            raise _NotImplemented(f"The server of {self.url} does not implement a request: {error}") from None
        if status == 507 or (status < 500 and status not in (408, 429) and code not in PASSING):
            raise RunError(f"S3 refused a request for {self.url}/{key}: {error}") from None
