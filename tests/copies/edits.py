"""The edits that pictures undergo on the web, for tests and for benchmarks/copies_quality.py."""

import io

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps


def crop(image, chance):
    width, height = (round(side * chance.uniform(0.6, 0.85)) for side in image.size)
    left, top = chance.randint(0, image.width - width), chance.randint(0, image.height - height)
    return image.crop((left, top, left + width, top + height))


def rotate(image, chance):
    fill = chance.choice(["black", "white"])
    return image.rotate(chance.uniform(0, 360), Image.Resampling.BICUBIC, chance.random() < 0.5, fillcolor=fill)


def mirror(image, chance):
    return ImageOps.mirror(image)


def stretch(image, chance):
    return image.resize((round(image.width * chance.uniform(1.15, 1.4) ** chance.choice([1, -1])), image.height))


def shrink(image, chance):
    return ImageOps.scale(image, max(chance.uniform(0.3, 0.6), 96 / min(image.size)))


def caption(image, chance):
    image = image.copy()
    draw = ImageDraw.Draw(image)
    height = image.height * chance.uniform(0.1, 0.18)
    top = chance.choice([0, (image.height - height) / 2, image.height - height])
    if chance.random() < 0.5:
        draw.rectangle((0, top, image.width, top + height), "navy")
    words = " ".join(chance.sample(["BREAKING", "photo", "example.org", "2024", "look at this", "SALE"], 3))
    draw.text((4, top), words, "white", ImageFont.load_default(height * 0.8), stroke_width=1, stroke_fill="black")
    return image


def border(image, chance):
    widths = tuple(round(side * chance.uniform(0.03, 0.2)) for side in image.size)
    return ImageOps.expand(image, widths, chance.choice(["black", "white", "orange"]))


def recolour(image, chance):
    for enhancer in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness):
        image = enhancer(image).enhance(chance.uniform(0.6, 1.4))
    return image


def grey(image, chance):
    return ImageOps.colorize(image.convert("L"), "black", chance.choice(["white", "wheat"]))


def blur(image, chance):
    return image.filter(ImageFilter.GaussianBlur(min(image.size) / 200))


EDITS = [crop, rotate, mirror, stretch, shrink, caption, border, recolour, grey, blur]


def as_jpeg(image, quality=90):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()
