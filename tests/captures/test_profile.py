import pytest

from spilift import Profile, SpiliftError


def test_order_names_may_be_typed_loosely():
    assert Profile(patterns="Cake Cutting").patterns == "cake-cutting"


def test_a_profile_round_trips(tmp_path):
    profile = Profile(column='Kanal "ü"', synch=2, period=12.5, correct_drift=False, turn=270)
    profile.save(tmp_path / "bench.toml")
    assert Profile.load(tmp_path / "bench.toml") == profile


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_from_notepad_is_read(tmp_path, encoding):
    (tmp_path / "rows.txt").touch()
    (tmp_path / "b.toml").write_bytes(
        '# ours\r\npatterns = "rows.txt"\r\nsize = "64"\r\n'.encode(encoding)
    )
    assert Profile.load(tmp_path / "b.toml") == Profile(
        patterns=str(tmp_path / "rows.txt"), size=64
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sise = 64", "unknown key 'sise'"),
        ("patterns = zigzag", "not TOML"),
        ('flip = "left"', "flip"),
        ('patterns = "zigzag."', "neither an order nor a file"),
        ("turn = 45", "multiple of 90"),
        ("format_version = 2", "newer"),
    ],
)
def test_a_bad_profile_is_named(tmp_path, content, message):
    (tmp_path / "b.toml").write_text(content)
    with pytest.raises(SpiliftError, match=message):
        Profile.load(tmp_path / "b.toml")
