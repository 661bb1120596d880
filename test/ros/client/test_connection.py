"""Message processing in the client."""

from std_msgs.msg import String

from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client import GraphClient
from taxel_ros.transport import qos


def test_process_pending_messages_handles_the_whole_backlog():
    received_letters = []
    with use_private_domain(), GraphClient() as client:
        client.subscribe(String, "letters", lambda message: received_letters.append(message.data))
        publisher = client.node.create_publisher(String, "letters", qos.PUBLISH)
        client.wait_for(publisher.get_subscription_count, 60, "DDS has not matched the subscription")
        client.process_pending_messages()
        for letter in "abcdefgh":
            publisher.publish(String(data=letter))  # Within one process, a message is delivered immediately.
        client.process_pending_messages()
        assert "".join(received_letters) == "abcdefgh"
