"""face_recognition's vector for the widest face of each photo, or NaN. It runs in its own Python.

python _encodings.py < PATHS > ROWS
"""

import sys

import face_recognition

if __name__ == "__main__":
    for path in sys.stdin.read().splitlines():
        image = face_recognition.load_image_file(path)
        boxes = sorted(face_recognition.face_locations(image), key=lambda box: box[3] - box[1])
        print(*face_recognition.face_encodings(image, boxes[:1])[0] if boxes else ["nan"] * 128)
