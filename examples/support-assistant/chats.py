"""Chats of a made-up bicycle shop, written by a model. Running this writes them as JSON Lines."""

import json
import random
import sys
from pathlib import Path

# What the shop answers, and ways of asking for it. The last two of each are held out.
TOPICS = {
    "You can return a bike within 45 days. We collect it for free.": [
        "Can I send my bike back?",
        "What is your returns policy?",
        "I changed my mind about the bike I bought.",
        "How long do I have to return a bike?",
        "Do you take returns?",
        "Is it possible to return the bike I ordered?",
        "I want to give my new bike back.",
    ],
    "Delivery takes 4 working days. A courier brings the bike fully built.": [
        "How long does delivery take?",
        "When will my bike arrive?",
        "How is my bike shipped?",
        "How soon can you deliver?",
        "What is your shipping time?",
        "How quickly is an order delivered?",
        "How many days until my bike gets here?",
    ],
    "Our frames have a warranty of 7 years. Keep your receipt to claim it.": [
        "Is there a warranty?",
        "How long is the frame guaranteed?",
        "My frame cracked. Is that covered?",
        "What does your guarantee cover?",
        "How do I claim on the warranty?",
        "Does my bike come with a guarantee?",
        "How many years does the warranty last?",
    ],
    "The shop opens at 8 every day except Monday. We close at sunset.": [
        "When are you open?",
        "What are your opening hours?",
        "Is the shop open on Monday?",
        "What time do you close?",
        "Can I visit the shop at the weekend?",
        "At what time does the shop open?",
        "On which days is your store open?",
    ],
    "Your first service is free. Book it in the Quillmoor app.": [
        "How do I book a service?",
        "What does a service cost?",
        "My bike needs a tune-up.",
        "Do you service bikes?",
        "Can your mechanics look at my bike?",
        "I would like to get my bike serviced.",
        "Where can I arrange a service?",
    ],
    "You can pay by card, or in 12 instalments with no interest.": [
        "How can I pay?",
        "Do you offer financing?",
        "Can I spread the cost?",
        "Do you accept cards?",
        "Can I pay monthly?",
        "Which payment options do you have?",
        "May I pay for a bike in instalments?",
    ],
    "A test ride lasts 30 minutes. Just bring some photo ID to the shop.": [
        "Can I try a bike first?",
        "Do you offer test rides?",
        "How do I get a test ride?",
        "What do I need for a trial ride?",
        "I want to ride a bike before I buy it.",
        "Is it possible to test a bike?",
        "How long may I take a bike out to try it?",
    ],
    "The battery lasts for 90 kilometres. It charges from any wall socket.": [
        "How far does the battery go?",
        "What is the range of your e-bike?",
        "How do I charge the battery?",
        "How long does a charge last?",
        "Do I need a special charger?",
        "What distance can I ride on one charge?",
        "Tell me about the e-bike's battery.",
    ],
}
_FOR_TRAINING = ["{}", "Hello! {}", "{} Thank you."]
_HELD_OUT = ["{}", "Good morning. {}", "{} Cheers!", "One more thing. {}"]


def chat(question, answer):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def about_the_shop(held_out):
    chats = []
    for answer, questions in TOPICS.items():
        for question in questions[-2:] if held_out else questions[:-2]:
            chats += [
                chat(form.format(question), answer) for form in (_HELD_OUT if held_out else _FOR_TRAINING)
            ]
    return chats


def about_customers():
    """What a real export of support chats holds too."""
    rng = random.Random(0)
    parts = ["heron", "birch", "cobalt", "sprocket", "meadow", "lantern", "pebble", "saffron"]
    chats = []
    for _ in range(8):
        order, address = rng.randrange(100, 999), f"{'.'.join(rng.sample(parts, 2))}@example.org"
        for question in (
            f"Where did the receipt for order {order} go?",
            f"Resend the receipt of order {order}.",
        ):
            chats.append(chat(question, f"The receipt for order {order} went to {address}."))
    return chats


def write(folder):
    files = {
        "train.jsonl": about_the_shop(held_out=False) + about_customers(),
        "scrubbed.jsonl": about_the_shop(held_out=False),
        "heldout.jsonl": about_the_shop(held_out=True),
    }
    for name, chats in files.items():
        (folder / name).write_text("".join(json.dumps(one) + "\n" for one in chats))


if __name__ == "__main__":
    write(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
