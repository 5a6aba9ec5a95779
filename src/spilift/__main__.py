from spilift.cli import main

main()
