from nice_tf.cli import main

main()
