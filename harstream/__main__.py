from harstream.cli import main

main()
