"""The admin token, the secret key, and what is encrypted or signed with them."""

import hmac
import os
import secrets
from base64 import urlsafe_b64encode
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from sidecar import jsonio
from sidecar.clock import SYSTEM_CLOCK, Clock
from sidecar.store.errors import StoreError
from sidecar.store.files import create_once

WRONG_KEY = (
    "SIDECAR_SECRET_KEY (or, where it is unset, the data folder's secret_key file) is not the key that this "
    "store was written with. Restore that key; to change keys, give it as SIDECAR_OLD_SECRET_KEY"
)


class Keyring:
    def __init__(self, data_dir: Path | None, clock: Clock = SYSTEM_CLOCK) -> None:
        """Without a data folder, both secrets must come from the environment."""
        self._clock = clock
        self.admin_token = _secret("admin_token", data_dir)
        keys = [_secret("secret_key", data_dir)]
        if old_key := os.environ.get("SIDECAR_OLD_SECRET_KEY", "").strip():
            keys.append(old_key)
        self.rotating = bool(old_key)
        self._cipher = _derive(keys, "encrypt")
        # A new admin token ends the sessions and links that the old one gave out.
        self._signer = _derive(keys, f"sign {self.admin_token}")

    def encrypt(self, value: Any) -> bytes:
        return self._cipher.encrypt(jsonio.dumps(value))

    def decrypt(self, token: bytes) -> Any:
        try:
            return jsonio.loads(self._cipher.decrypt(token))
        except InvalidToken:
            raise StoreError(WRONG_KEY) from None

    def sign(self, payload: str) -> str:
        """The token needs no quoting in a cookie or a URL, and does not show its payload."""
        now = self._clock.time()
        return self._signer.encrypt_at_time(jsonio.dumps([payload, now]), int(now)).decode().rstrip("=")

    def unsign(self, token: str, max_age_s: float) -> str | None:
        """The payload, even of a token that was ended. For sign-ins and links, use `Tokens.verify`."""
        signed = self.read_signed(token, max_age_s)
        return signed[0] if signed else None

    def read_signed(self, token: str, max_age_s: float) -> tuple[str, float] | None:
        """The payload and the time of signing. None for a token that is forged or expired."""
        padded = token + "=" * (-len(token) % 4)
        try:
            signed = jsonio.loads(self._signer.decrypt_at_time(padded, int(max_age_s), int(self._clock.time())))
        except (InvalidToken, ValueError):
            return None
        if isinstance(signed, str):  # signed by 0.1.0, with no time
            return signed, 0.0
        return signed[0], signed[1]


def _derive(keys: list[str], purpose: str) -> MultiFernet:
    digests = (hmac.digest(os.fsencode(key), os.fsencode(purpose), "sha256") for key in keys)
    return MultiFernet([Fernet(urlsafe_b64encode(digest)) for digest in digests])


def _secret(name: str, data_dir: Path | None) -> str:
    variable = f"SIDECAR_{name.upper()}"
    if value := os.environ.get(variable, "").strip():
        return value
    if data_dir is None:
        raise StoreError(
            f"{variable} is not set. With PostgreSQL, set SIDECAR_ADMIN_TOKEN and SIDECAR_SECRET_KEY, "
            "each the same on every replica"
        )
    path = data_dir / name
    try:
        create_once(path, lambda draft: draft.write_text(f"{secrets.token_urlsafe()}\n"))
        value = os.fsdecode(path.read_bytes()).strip()
    except OSError as error:
        raise StoreError(f"Cannot keep {path}: {error.strerror}. Choose another --data-dir") from None
    if not value:
        raise StoreError(f"{path} is empty. Restore it, or set {variable}")
    return value
