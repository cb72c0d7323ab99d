from goant.cli.main import main

main()
