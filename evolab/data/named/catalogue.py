"""The public datasets that evolab knows by name."""

from dataclasses import dataclass

DOGS10_SYNSETS = (
    *("n02085620", "n02099601", "n02106166", "n02107142", "n02108551"),
    *("n02108915", "n02110185", "n02110806", "n02111889", "n02113799"),
)
IDX_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


@dataclass(frozen=True)
class Remote:
    """A file of a named dataset that can be downloaded."""

    urls: tuple[str, ...]  # of one and the same file, in the order in which they are tried
    checksum: str  # "sha256:..." or "md5:..."
    file: str  # where it lies under EVOLAB_DATA/downloads, and under a mirror


@dataclass(frozen=True)
class Named:
    """A public dataset: where it is kept, and where it comes from."""

    description: str
    family: str
    folder: str = ""  # under EVOLAB_DATA; torchvision's, where it has one
    remotes: tuple[Remote, ...] = ()
    rows: int | None = None  # in the complete set, so that a reduced copy cannot pass for it


def _remote(addresses: tuple[str, ...], folder: str, file: str, checksum: str) -> Remote:
    return Remote(tuple(f"{address}/{file}" for address in addresses), checksum, f"{folder}/{file.partition('?')[0]}")


def _idx(addresses: tuple[str, ...], folder: str, *checksums: str) -> tuple[Remote, ...]:
    pairs = zip(IDX_FILES, checksums, strict=True)
    return tuple(_remote(addresses, folder, f"{file}.gz", f"md5:{md5}") for file, md5 in pairs)


def _stanford(file: str, archived_at: str, sha256: str) -> Remote:
    """Stanford's host is often down, so the Internet Archive's copy comes second. `id_` asks for it unaltered."""
    home = "http://vision.stanford.edu/aditya86/ImageNetDogs"
    addresses = (home, f"https://web.archive.org/web/{archived_at}id_/{home}")
    return _remote(addresses, "stanford_dogs", file, f"sha256:{sha256}")


_OXFORD = (
    ("https://www.robots.ox.ac.uk/~vgg/data/flowers/102", "https://thor.robots.ox.ac.uk/flowers/102"),
    "flowers102",
)
_TORONTO = (("https://www.cs.toronto.edu/~kriz", "https://cave.cs.toronto.edu/kriz"), "cifar")
_CALTECH = (("https://data.caltech.edu/records/65de6-vp158/files",), "cub")
_DOGS = _stanford("images.tar", "20250724000413", "a443fc2f9a851aa1a7b8e4fa4af94b8459fce2c9f5a2f4dd4669cf9673a4ec58")
_LISTS = _stanford("lists.tar", "20241221112710", "34b47cacd9a98b5d150e084f24d29391c084c55272295ec65c85651bc35f4d6c")
_BIRDS = _remote(
    *_CALTECH, "CUB_200_2011.tgz?download=1", "sha256:0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081"
)

NAMED = {
    "dogs10": Named("Ten breeds from Stanford Dogs, 1,691 photos", "stanford_dogs", "dogs10", (_DOGS,)),
    "fashion_sample": Named("2,000 Fashion-MNIST images, shipped with evolab", "fashion_mnist"),
    "mnist": Named(
        "Handwritten digits, 60,000 + 10,000 at 28x28",
        "mnist",
        "MNIST/raw",
        _idx(
            ("https://ossci-datasets.s3.amazonaws.com/mnist", "https://storage.googleapis.com/cvdf-datasets/mnist"),
            "mnist",
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
        70_000,
    ),
    "fashion_mnist": Named(
        "Ten kinds of clothing, 60,000 + 10,000 at 28x28",
        "fashion_mnist",
        "FashionMNIST/raw",
        _idx(
            (
                "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
                "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion",
            ),
            "fashion_mnist",
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        70_000,
    ),
    "cifar10": Named(
        "Ten kinds of object, 50,000 + 10,000 at 32x32",
        "cifar10",
        "cifar-10-batches-py",
        (_remote(*_TORONTO, "cifar-10-python.tar.gz", "md5:c58f30108f718f92721af3b95e74349a"),),
        60_000,
    ),
    "cifar100": Named(
        "100 kinds of object, 50,000 + 10,000 at 32x32",
        "cifar100",
        "cifar-100-python",
        (_remote(*_TORONTO, "cifar-100-python.tar.gz", "md5:eb9058c3a382ffc7106e4002c42a8d85"),),
        60_000,
    ),
    "flowers102": Named(
        "102 kinds of flower, 1,020 + 1,020 + 6,149 photos",
        "flowers102",
        "flowers-102",
        (
            _remote(*_OXFORD, "imagelabels.mat", "md5:e0620be6f572b9609742df49c70aed4d"),
            _remote(*_OXFORD, "setid.mat", "md5:a5357ecc9cb78c4bef273ce3793fc85c"),
            _remote(*_OXFORD, "102flowers.tgz", "md5:52808999861908f626f3c1f4e79d11fa"),
        ),
        8_189,
    ),
    "dogs120": Named(
        "Stanford Dogs, 120 breeds, 12,000 + 8,580 photos", "stanford_dogs", "stanford_dogs", (_LISTS, _DOGS), 20_580
    ),
    "birds200": Named("CUB-200-2011, 200 species, 5,994 + 5,794 photos", "cub", "CUB_200_2011", (_BIRDS,), 11_788),
}
