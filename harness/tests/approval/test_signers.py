"""Every kind of signer makes envelopes that the trust rules accept."""

import secrets
import subprocess
from datetime import date
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from msgspec.structs import replace
from securesystemslib.signer import CryptoSigner

from lastrites.approval.key_file import make_key_file
from lastrites.approval.signers import CheckedSigner, load_signatory, open_signer
from lastrites.errors import UnavailableError, UsageError
from lastrites.model.envelope import Envelope
from lastrites.model.trust import Person, PersonKey, Trust
from lastrites.records import utc_now
from tests.support.cli import lastrites
from tests.support.debian import debian_program
from tests.support.people import environment_of

PASSPHRASE = "correct horse é"


def signs_for_its_public_key(address):
    trust = Trust(1, (Person("approver", ("approver",), (PersonKey(open_signer(address).public_pem),)),))
    signer = load_signatory(trust, None, "approver", key=address).signers["signing"]
    envelope = Envelope.sign("text/plain", b"more than KMS takes raw " * 500, signer)
    return trust.authenticate(envelope, name="approver", role="approver", at=utc_now())


@pytest.fixture(scope="module")
def key_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "odd: name?.key"
    return str(path), PersonKey(make_key_file(path, PASSPHRASE))


@pytest.fixture(autouse=True)
def passphrase(monkeypatch):
    monkeypatch.setenv("LASTRITES_PASSPHRASE", PASSPHRASE)


def test_a_file(key_file):
    assert signs_for_its_public_key(key_file[0]) == key_file[1]


@pytest.mark.parametrize(("given", "message"), [("wrong", "wrong passphrase"), ("", "no terminal")])
def test_a_file_needs_its_passphrase(key_file, monkeypatch, given, message):
    monkeypatch.setenv("LASTRITES_PASSPHRASE", given)
    with pytest.raises(UsageError, match=message):
        open_signer(key_file[0])


def openssh(key, passphrase=PASSPHRASE):
    layout = serialization.PrivateFormat.OpenSSH
    locked = passphrase and layout.encryption_builder().kdf_rounds(1).build(passphrase.encode())
    return key.private_bytes(serialization.Encoding.PEM, layout, locked or serialization.NoEncryption())


@pytest.mark.parametrize(
    ("message", "content"),
    [
        ("no passphrase", lambda: openssh(ec.generate_private_key(ec.SECP256R1()), None)),
        ("P-256", lambda: openssh(ec.generate_private_key(ec.SECP384R1()))),
        ("P-256", lambda: openssh(ed25519.Ed25519PrivateKey.generate())),
        ("not an OpenSSH", lambda: b"-----BEGIN PUBLIC KEY-----"),
        ("limit", lambda: b"x" * 100_000),
    ],
)
def test_an_unfit_file(tmp_path, message, content):
    (tmp_path / "key").write_bytes(content())
    with pytest.raises(UsageError, match=message):
        open_signer(str(tmp_path / "key"))


def test_a_key_file_is_never_replaced(key_file):
    with pytest.raises(UsageError, match="exists"):
        make_key_file(Path(key_file[0]), PASSPHRASE)


def test_a_signatory_is_refused_before_anything_is_signed(key_file):
    address, key = key_file
    person = Person("lead", ("lead",), (key,))
    refusals = {
        "not a signing key of 'other'": ("other", person),
        "not a signing key of anyone": (None, replace(person, keys=(replace(key, use="step-up"),))),
        "does not have the lead role": ("lead", replace(person, roles=("officer",))),
        "not valid today": ("lead", replace(person, keys=(replace(key, valid_until=date(2020, 1, 1)),))),
        "more than one person": (None, person, replace(person, name="twin")),
    }
    for message, (name, *people) in refusals.items():
        with pytest.raises(UsageError, match=message):
            load_signatory(Trust(1, tuple(people)), name, "lead", key=address)


def test_step_up_and_runner_keys_have_passphrases_of_their_own(key_file, monkeypatch):
    address, key = key_file
    trust = Trust(1, (Person("both", ("approver", "runner"), (key, replace(key, use="step-up"))),))
    for variable, role, keys in [
        ("LASTRITES_STEP_UP_PASSPHRASE", "approver", {"step_up_key": address}),
        ("LASTRITES_RUNNER_PASSPHRASE", "runner", {"key": address}),
    ]:
        with pytest.raises(UsageError, match="no terminal"):
            load_signatory(trust, "both", role, **keys)
        monkeypatch.setenv(variable, PASSPHRASE)
        assert load_signatory(trust, "both", role, **keys).name == "both"


def test_a_signature_by_some_other_key_is_not_let_out(monkeypatch):
    inner = CryptoSigner.generate_ecdsa()
    monkeypatch.setattr(inner, "_private_key", ec.generate_private_key(ec.SECP256R1()))
    with pytest.raises(UnavailableError, match="Failed to verify signature"):
        CheckedSigner("key", inner).sign(b"payload")


def test_aws_kms_in_the_keys_own_region(aws, monkeypatch):
    for name, value in environment_of(aws).items():
        monkeypatch.setenv(name, value)
    kms = aws.client("kms", "eu-west-1")
    arn, wrong = (
        kms.create_key(KeySpec=spec, KeyUsage="SIGN_VERIFY")["KeyMetadata"]["Arn"]
        for spec in ("ECC_NIST_P256", "ECC_NIST_P384")
    )
    assert signs_for_its_public_key(f"awskms:{arn}")
    with pytest.raises(UsageError, match="P-256"):
        open_signer(f"awskms:{wrong}")
    with pytest.raises(UsageError, match="unknown option"):
        open_signer(f"awskms:{arn}?region=us-east-1")
    signer = open_signer(f"awskms:{arn}")
    kms.disable_key(KeyId=arn)
    with pytest.raises(UnavailableError, match="Disabled"):
        signer.sign(b"payload")


def test_vault_transit_and_its_versions(target, monkeypatch):
    with pytest.raises(UsageError, match="address"):
        open_signer("hv:officer")
    monkeypatch.setenv("VAULT_ADDR", target.vault.address)
    monkeypatch.setenv("VAULT_TOKEN", target.vault.token)
    vault, name = target.vault.client(), secrets.token_hex(4)
    if "transit/" not in vault.sys.list_mounted_secrets_engines()["data"]:
        vault.sys.enable_secrets_engine("transit")
    vault.secrets.transit.create_key(name, key_type="ecdsa-p256")
    first = signs_for_its_public_key(f"hv:{name}")
    vault.secrets.transit.rotate_key(name)
    assert signs_for_its_public_key(f"hv:{name}/1") == first != signs_for_its_public_key(f"hv:{name}")
    vault.secrets.transit.create_key(f"{name}-ed", key_type="ed25519")
    for address, message in {f"hv:{name}/9": "no version", f"hv:{name}-ed": "not ecdsa-p256"}.items():
        with pytest.raises(UsageError, match=message):
            open_signer(address)


def test_a_pkcs11_token(tmp_path, monkeypatch):
    tool = debian_program("softhsm2-util", "softhsm2")
    (tmp_path / "tokens").mkdir()
    (tmp_path / "softhsm.conf").write_text(f"directories.tokendir = {tmp_path / 'tokens'}\n")
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "key.pem").write_bytes(pem)
    monkeypatch.setenv("SOFTHSM2_CONF", str(tmp_path / "softhsm.conf"))
    monkeypatch.setenv("PYKCS11LIB", str(Path(tool).resolve().parents[1] / "lib/softhsm/libsofthsm2.so"))
    monkeypatch.setenv("LASTRITES_PIN", "1234")
    for arguments in (
        ["--init-token", "--free", "--label", "my token", "--so-pin", "5678"],
        ["--import", tmp_path / "key.pem", "--token", "my token", "--label", "step-up", "--id", "07"],
    ):
        subprocess.run([tool, *arguments, "--pin", "1234"], check=True, capture_output=True)
    address = "hsm:7?label=my+token"
    assert signs_for_its_public_key(address).material() == key.public_key()
    assert PersonKey(lastrites("keys", "public", address).stdout).material() == key.public_key()
    monkeypatch.setenv("LASTRITES_PIN", "0000")
    with pytest.raises(UnavailableError, match="PinIncorrect"):
        open_signer(address).sign(b"payload")
